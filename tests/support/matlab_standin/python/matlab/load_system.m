function load_system(varargin)
end
