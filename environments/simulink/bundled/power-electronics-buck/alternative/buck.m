function y = buck(t, u, p)
% An I-P voltage loop that does not measure the load, around a current loop. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0];
total = 0;
trace = zeros(n, 3);
for k = 1:n
    current = x(1);
    voltage = x(2);
    supply = u.supply(k);
    setpoint = u.setpoint(k);
    resistance = u.resistance(k);
    wanted = total - 1800 * p.C * voltage;
    demand = min(wanted, p.Imax);
    total = total + 1e6 * p.C * (setpoint - voltage) * dt + demand - wanted;
    duty = min(max((voltage + 7000 * p.L * (demand - current)) / supply, 0), 1);
    trace(k, :) = [x', duty];
    k1 = rates(x, duty, supply, resistance, p);
    k2 = rates(x + dt / 2 * k1, duty, supply, resistance, p);
    k3 = rates(x + dt / 2 * k2, duty, supply, resistance, p);
    k4 = rates(x + dt * k3, duty, supply, resistance, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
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
