function y = cruise(t, u, p)
% An I-P controller that senses only the speed. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [p.v0; 0];
total = p.mass * p.v0;
trace = zeros(n, 3);
for k = 1:n
    speed = x(1);
    force = x(2);
    setpoint = u.setpoint(k);
    grade = u.grade(k);
    wind = u.wind(k);
    wanted = total - p.mass * speed;
    demand = min(max(wanted, -p.Fbrake), p.Fmax);
    total = total + 0.27 * p.mass * (setpoint - speed) * dt + demand - wanted;
    trace(k, :) = [x', demand];
    k1 = rates(x, demand, grade, wind, p);
    k2 = rates(x + dt / 2 * k1, demand, grade, wind, p);
    k3 = rates(x + dt / 2 * k2, demand, grade, wind, p);
    k4 = rates(x + dt * k3, demand, grade, wind, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
end
y.speed = trace(:, 1);
y.force = trace(:, 2);
y.demand = trace(:, 3);
end

function dx = rates(x, demand, grade, wind, p)
% The state is speed, force.
air = x(1) + wind;
dx = [(x(2) - p.drag * air * abs(air) - p.mass * 9.81 * (p.Crr * cos(grade) + sin(grade))) / p.mass
      (demand - x(2)) / p.tau];
end
