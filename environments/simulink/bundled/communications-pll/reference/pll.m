function y = pll(t, u, p)
% A type-2 loop with a PI filter. Midpoint rule.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0];
total = 0;
trace = zeros(n, 4);
for k = 1:n
    slip = x(1);
    frequency = x(2);
    carrier = u.carrier(k);
    shift = u.shift(k);
    amplitude = u.amplitude(k);
    detector = amplitude * sin(slip + shift);
    control = min(max((520 * detector + total) / (2 * pi * p.Kv), -p.Vmax), p.Vmax);
    total = total + 85000 * detector * dt;
    trace(k, :) = [x', control, detector];
    half = x + dt / 2 * rates(x, control, carrier, p);
    x = x + dt * rates(half, control, carrier, p);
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
