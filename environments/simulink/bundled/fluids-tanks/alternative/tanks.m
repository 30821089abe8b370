function y = tanks(t, u, p)
% An I-P controller that senses only the second level. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [p.h0; p.h0];
area = p.A1 + p.A2;
total = 0.08 * area * p.h0;
trace = zeros(n, 3);
for k = 1:n
    level1 = x(1);
    level2 = x(2);
    setpoint = u.setpoint(k);
    leak = u.leak(k);
    wanted = total - 0.08 * area * level2;
    inflow = min(max(wanted, 0), p.Qmax);
    total = total + 0.002 * area * (setpoint - level2) * dt + inflow - wanted;
    trace(k, :) = [x', inflow];
    k1 = rates(x, inflow, leak, p);
    k2 = rates(x + dt / 2 * k1, inflow, leak, p);
    k3 = rates(x + dt / 2 * k2, inflow, leak, p);
    k4 = rates(x + dt * k3, inflow, leak, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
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
