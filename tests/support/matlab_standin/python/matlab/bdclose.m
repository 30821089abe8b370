function bdclose(varargin)
end
