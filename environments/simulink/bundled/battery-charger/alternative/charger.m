function y = charger(t, u, p)
% An integrating regulator on the terminal voltage. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [p.soc0; 0; u.ambient(1)];
current = 0;
trace = zeros(n, 5);
for k = 1:n
    soc = x(1);
    polarisation = x(2);
    temperature = x(3);
    available = u.available(k);
    ambient = u.ambient(k);
    inner = 3.3 + 0.6 * soc + 0.3 * soc^2 + polarisation;
    measured = inner + p.R0 * current;
    current = max(min([p.Imax, available, current + 0.6 * (p.Vmax - measured) / p.R0]), 0);
    voltage = inner + p.R0 * current;
    trace(k, :) = [x', current, voltage];
    k1 = rates(x, current, ambient, p);
    k2 = rates(x + dt / 2 * k1, current, ambient, p);
    k3 = rates(x + dt / 2 * k2, current, ambient, p);
    k4 = rates(x + dt * k3, current, ambient, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
end
y.soc = trace(:, 1);
y.polarisation = trace(:, 2);
y.temperature = trace(:, 3);
y.current = trace(:, 4);
y.voltage = trace(:, 5);
end

function dx = rates(x, current, ambient, p)
% The state is soc, polarisation, temperature.
dx = [current / (3600 * p.capacity)
      (current - x(2) / p.R1) / p.C1
      (p.R0 * current^2 + x(2)^2 / p.R1 - (x(3) - ambient) / p.Rth) / p.Cth];
end
