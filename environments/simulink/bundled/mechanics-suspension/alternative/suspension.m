function y = suspension(t, u, p)
% A skyhook damper, with an observer that estimates the cargo from the body's momentum. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0; 0];
momentum = 0;
trace = zeros(n, 5);
for k = 1:n
    body = x(1);
    wheel = x(2);
    body_speed = x(3);
    wheel_speed = x(4);
    road = u.road(k);
    cargo = u.cargo(k);
    estimate = 8 * (momentum - p.ms * body_speed);
    force = min(max(estimate - 3400 * body_speed + 2000 * (wheel - body), -p.Fmax), p.Fmax);
    strut = p.ks * (wheel - body) + p.cs * (wheel_speed - body_speed) + force;
    momentum = momentum + (strut - estimate) * dt;
    trace(k, :) = [x', force];
    k1 = rates(x, force, road, cargo, p);
    k2 = rates(x + dt / 2 * k1, force, road, cargo, p);
    k3 = rates(x + dt / 2 * k2, force, road, cargo, p);
    k4 = rates(x + dt * k3, force, road, cargo, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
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
