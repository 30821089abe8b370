function y = pll(t, u, p)
% A third-order loop: a low-pass filter ahead of an incremental PI filter. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0];
smooth = 0;
control = 0;
trace = zeros(n, 4);
for k = 1:n
    slip = x(1);
    frequency = x(2);
    carrier = u.carrier(k);
    shift = u.shift(k);
    amplitude = u.amplitude(k);
    detector = amplitude * sin(slip + shift);
    change = (1 - exp(-4000 * dt)) * (detector - smooth);
    smooth = smooth + change;
    control = min(max(control + (600 * change + 1e5 * smooth * dt) / (2 * pi * p.Kv), -p.Vmax), p.Vmax);
    trace(k, :) = [x', control, detector];
    k1 = rates(x, control, carrier, p);
    k2 = rates(x + dt / 2 * k1, control, carrier, p);
    k3 = rates(x + dt / 2 * k2, control, carrier, p);
    k4 = rates(x + dt * k3, control, carrier, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
end
y.slip = trace(:, 1);
y.frequency = trace(:, 2);
y.control = trace(:, 3);
y.detector = trace(:, 4);
end

function dx = rates(x, control, carrier, p)
% The state is slip, frequency.
dx = [2 * pi * (carrier - x(2))
      (p.Kv * control - x(2)) / p.tau];
end
