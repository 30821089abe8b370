function y = autopilot(t, u, p)
% An I-PD controller that senses only pitch and its rate. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0; 0];
total = 0;
trace = zeros(n, 5);
for k = 1:n
    alpha = x(1);
    rate = x(2);
    pitch = x(3);
    elevator = x(4);
    setpoint = u.setpoint(k);
    gust = u.gust(k);
    moment = u.moment(k);
    wanted = (total - 30 * pitch - 7 * rate) / p.Md;
    command = min(max(wanted, -p.limit), p.limit);
    total = total + 30 * (setpoint - pitch) * dt + p.Md * (command - wanted);
    trace(k, :) = [x', command];
    k1 = rates(x, command, gust, moment, p);
    k2 = rates(x + dt / 2 * k1, command, gust, moment, p);
    k3 = rates(x + dt / 2 * k2, command, gust, moment, p);
    k4 = rates(x + dt * k3, command, gust, moment, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
end
y.alpha = trace(:, 1);
y.rate = trace(:, 2);
y.pitch = trace(:, 3);
y.elevator = trace(:, 4);
y.command = trace(:, 5);
end

function dx = rates(x, command, gust, moment, p)
% The state is alpha, rate, pitch, elevator.
dx = [p.Za * (x(1) + gust) + x(2)
      p.Ma * (x(1) + gust) + p.Mq * x(2) + p.Md * x(4) + moment
      x(2)
      (command - x(4)) / p.tau];
end
