function y = joint(t, u, p)
% An I-PD controller with no model of gravity. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0];
gain = p.J * p.R / p.K;
total = 0;
trace = zeros(n, 4);
for k = 1:n
    angle = x(1);
    speed = x(2);
    current = x(3);
    setpoint = u.setpoint(k);
    torque = u.torque(k);
    wanted = total - gain * (300 * angle + 27 * speed);
    voltage = min(max(wanted, -p.Vmax), p.Vmax);
    total = total + 1000 * gain * (setpoint - angle) * dt + voltage - wanted;
    trace(k, :) = [x', voltage];
    k1 = rates(x, voltage, torque, p);
    k2 = rates(x + dt / 2 * k1, voltage, torque, p);
    k3 = rates(x + dt / 2 * k2, voltage, torque, p);
    k4 = rates(x + dt * k3, voltage, torque, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
end
y.angle = trace(:, 1);
y.speed = trace(:, 2);
y.current = trace(:, 3);
y.voltage = trace(:, 4);
end

function dx = rates(x, voltage, torque, p)
% The state is angle, speed, current.
dx = [x(2)
      (p.K * x(3) - p.b * x(2) - p.mass * 9.81 * p.arm * sin(x(1)) - torque) / p.J
      (voltage - p.R * x(3) - p.K * x(2)) / p.L];
end
