function out = sim(model, varargin)
% The model logs its input `x` twice: as `passed` at the solver's steps, and as `held` through a hold of one second.
options = struct('MaxStep', 'auto');
for index = 1:2:numel(varargin)
    options.(varargin{index}) = varargin{index + 1};
end
stop = str2double(options.StopTime);
step = stop / 50;
if ~strcmp(options.MaxStep, 'auto')
    step = str2double(options.MaxStep);
end
u = evalin('base', 'u');
sampled = @(t) timeseries(interp1(u.x.Time, u.x.Data, t), t);
logs.passed = sampled(linspace(0, stop, round(stop / step) + 1)');
logs.held = sampled((0:stop)');
logs.held.Interpolation = 'zoh';
out = struct('who', {fieldnames(logs)}, 'get', @(name) logs.(name));
end
