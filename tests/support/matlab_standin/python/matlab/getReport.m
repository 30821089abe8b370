function text = getReport(fault, varargin)
text = fault.message;
end
