function y = suspension(t, u, p)
% Flawed: the actuator levels the car, but leaves its resonance.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0; 0];
trace = zeros(n, 5);
for k = 1:n
    body = x(1);
    wheel = x(2);
    body_speed = x(3);
    wheel_speed = x(4);
    road = u.road(k);
    cargo = u.cargo(k);
    force = min(max(cargo, -p.Fmax), p.Fmax);
    trace(k, :) = [x', force];
    half = x + dt / 2 * rates(x, force, road, cargo, p);
    x = x + dt * rates(half, force, road, cargo, p);
end
y.body = trace(:, 1);
y.wheel = trace(:, 2);
y.body_speed = trace(:, 3);
y.wheel_speed = trace(:, 4);
y.force = trace(:, 5);
end

function dx = rates(x, force, road, cargo, p)
% The state is body, wheel, body_speed, wheel_speed.
strut = p.ks * (x(2) - x(1)) + p.cs * (x(4) - x(3)) + force;
dx = [x(3)
      x(4)
      (strut - cargo) / p.ms
      (p.kt * (road - x(2)) - strut) / p.mu];
end
