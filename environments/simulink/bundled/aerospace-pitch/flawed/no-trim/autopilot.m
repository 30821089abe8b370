function y = autopilot(t, u, p)
% Flawed: nothing trims a steady moment.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0; 0];
trace = zeros(n, 5);
for k = 1:n
    alpha = x(1);
    rate = x(2);
    pitch = x(3);
    elevator = x(4);
    setpoint = u.setpoint(k);
    gust = u.gust(k);
    moment = u.moment(k);
    wanted = 6 * (setpoint - pitch) - 4.5 * rate;
    natural = p.Ma * (alpha + gust) + p.Mq * rate;
    command = min(max((wanted - natural) / p.Md, -p.limit), p.limit);
    trace(k, :) = [x', command];
    half = x + dt / 2 * rates(x, command, gust, moment, p);
    x = x + dt * rates(half, command, gust, moment, p);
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
