function set_param(varargin)
end
