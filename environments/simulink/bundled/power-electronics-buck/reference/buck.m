function y = buck(t, u, p)
% Proportional voltage and current loops, with the load fed forward. Midpoint rule.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0];
trace = zeros(n, 3);
for k = 1:n
    current = x(1);
    voltage = x(2);
    supply = u.supply(k);
    setpoint = u.setpoint(k);
    resistance = u.resistance(k);
    demand = min(voltage / resistance + 800 * p.C * (setpoint - voltage), p.Imax);
    duty = min(max((voltage + p.RL * current + 5000 * p.L * (demand - current)) / supply, 0), 1);
    trace(k, :) = [x', duty];
    half = x + dt / 2 * rates(x, duty, supply, resistance, p);
    x = x + dt * rates(half, duty, supply, resistance, p);
end
y.current = trace(:, 1);
y.voltage = trace(:, 2);
y.duty = trace(:, 3);
end

function dx = rates(x, duty, supply, resistance, p)
% The state is current, voltage.
dx = [(duty * supply - p.RL * x(1) - x(2)) / p.L
      (x(1) - x(2) / resistance) / p.C];
end
