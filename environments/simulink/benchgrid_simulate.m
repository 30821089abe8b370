function benchgrid_simulate(folder, request)
% Runs a model once, and writes each output that it has as doubles: 1 if it holds its value between samples and
% otherwise 0, then its times, then its values.
request = jsondecode(fileread(request));
[~, name, kind] = fileparts(request.model);
cd(folder);
t = request.t(:);
if strcmp(kind, '.slx')
    logged = run_diagram(name, t, request);
else
    y = feval(name, t, request.inputs, request.parameters);
    logged = @(output) deal(t, y.(output), false);
end
for index = 1:numel(request.outputs)
    try
        [at, values, held] = logged(request.outputs{index});
    catch
        continue
    end
    values = squeeze(values);
    if (isnumeric(values) || islogical(values)) && isreal(values) && isvector(values) && numel(values) == numel(at)
        file = fopen(fullfile(folder, sprintf('benchgrid-%d.bin', index)), 'w');
        fwrite(file, [double(held); double(at(:)); full(double(values(:)))], 'double');
        fclose(file);
    end
end
end

function logged = run_diagram(name, t, request)
u = struct();
for input = fieldnames(request.inputs)'
    u.(input{1}) = timeseries(request.inputs.(input{1})(:), t);
end
assignin('base', 'u', u);
assignin('base', 'p', request.parameters);
load_system(name);
closing = onCleanup(@() bdclose(name));
set_param(name, 'SimulationCommand', 'update');
options = {'StopTime', sprintf('%.17g', t(end)), 'ReturnWorkspaceOutputs', 'on', ...
    'SignalLogging', 'on', 'SignalLoggingName', 'logsout'};
% By default a variable-step solver may take a fiftieth of the run at once, and so step over a short input.
if strcmpi(get_param(name, 'SolverType'), 'Variable-step')
    options = [options, {'MaxStep', longest_step(get_param(name, 'MaxStep'), t(2) - t(1))}];
end
out = sim(name, options{:});
logged = @(output) from_log(out, output);
end

function limit = longest_step(own, spacing)
limit = sprintf('%.17g', spacing);
if ~strcmpi(strtrim(own), 'auto')
    limit = sprintf('min(%s, %s)', own, limit);
end
end

function [at, values, held] = from_log(out, output)
if any(strcmp(out.who, output))
    series = out.get(output);
else
    element = getElement(out.get('logsout'), output);
    series = element.Values;
end
at = series.Time;
values = series.Data;
held = strcmpi(getinterpmethod(series), 'zoh');
end
