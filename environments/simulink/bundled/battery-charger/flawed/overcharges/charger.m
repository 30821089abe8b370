function y = charger(t, u, p)
% Flawed: it regulates the open-circuit voltage, not the terminal's.
n = numel(t);
dt = t(2) - t(1);
x = [p.soc0; 0; u.ambient(1)];
trace = zeros(n, 5);
for k = 1:n
    soc = x(1);
    polarisation = x(2);
    temperature = x(3);
    available = u.available(k);
    ambient = u.ambient(k);
    inner = 3.3 + 0.6 * soc + 0.3 * soc^2 + polarisation;
    current = max(min([p.Imax, available, (p.Vmax - inner + polarisation + 0.1) / p.R0]), 0);
    voltage = inner + p.R0 * current;
    trace(k, :) = [x', current, voltage];
    half = x + dt / 2 * rates(x, current, ambient, p);
    x = x + dt * rates(half, current, ambient, p);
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
