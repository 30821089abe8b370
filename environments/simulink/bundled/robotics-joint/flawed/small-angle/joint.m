function y = joint(t, u, p)
% Flawed: gravity is linearised about hanging down.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0];
trace = zeros(n, 4);
for k = 1:n
    angle = x(1);
    speed = x(2);
    current = x(3);
    setpoint = u.setpoint(k);
    torque = u.torque(k);
    gravity = p.mass * 9.81 * p.arm * angle;
    wanted = p.J * (64 * (setpoint - angle) - 16 * speed) + p.b * speed + gravity + torque;
    voltage = min(max(p.R * wanted / p.K + p.K * speed, -p.Vmax), p.Vmax);
    trace(k, :) = [x', voltage];
    half = x + dt / 2 * rates(x, voltage, torque, p);
    x = x + dt * rates(half, voltage, torque, p);
end
y.angle = trace(:, 1);
y.speed = trace(:, 2);
y.current = trace(:, 3);
y.voltage = trace(:, 4);
end

function dx = rates(x, voltage, torque, p)
% The state is angle, speed, current.
dx = [x(2)
      (p.K * x(3) - p.b * x(2) - p.mass * 9.81 * p.arm * x(1) - torque) / p.J
      (voltage - p.R * x(3) - p.K * x(2)) / p.L];
end
