function value = get_param(model, name)
% Simulink's defaults.
defaults = struct('SolverType', 'Variable-step', 'MaxStep', 'auto');
value = defaults.(name);
end
