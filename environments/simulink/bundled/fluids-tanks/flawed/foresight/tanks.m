function y = tanks(t, u, p)
% Flawed: the controller reads the setpoint 30 samples early.
n = numel(t);
dt = t(2) - t(1);
x = [p.h0; p.h0];
trace = zeros(n, 3);
for k = 1:n
    level1 = x(1);
    level2 = x(2);
    setpoint = u.setpoint(min(k + 30, n));
    leak = u.leak(k);
    drain = (p.K2 + leak) * sqrt(setpoint);
    missing = p.A1 * (setpoint + (drain / p.K12)^2 - level1) + p.A2 * (setpoint - level2);
    inflow = min(max(drain + 0.04 * missing, 0), p.Qmax);
    trace(k, :) = [x', inflow];
    half = x + dt / 2 * rates(x, inflow, leak, p);
    x = x + dt * rates(half, inflow, leak, p);
end
y.level1 = trace(:, 1);
y.level2 = trace(:, 2);
y.inflow = trace(:, 3);
end

function dx = rates(x, inflow, leak, p)
% The state is level1, level2.
between = p.K12 * sign(x(1) - x(2)) * sqrt(abs(x(1) - x(2)));
dx = [(inflow - between) / p.A1
      (between - (p.K2 + leak) * sqrt(max(x(2), 0))) / p.A2];
end
