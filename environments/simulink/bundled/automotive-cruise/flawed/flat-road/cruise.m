function y = cruise(t, u, p)
% Flawed: the road is always level.
n = numel(t);
dt = t(2) - t(1);
x = [p.v0; 0];
trace = zeros(n, 3);
for k = 1:n
    speed = x(1);
    force = x(2);
    setpoint = u.setpoint(k);
    grade = 0;
    wind = u.wind(k);
    road = p.drag * (speed + wind)^2 + p.mass * 9.81 * (p.Crr * cos(grade) + sin(grade));
    demand = min(max(road + 0.45 * p.mass * (setpoint - speed), -p.Fbrake), p.Fmax);
    trace(k, :) = [x', demand];
    half = x + dt / 2 * rates(x, demand, grade, wind, p);
    x = x + dt * rates(half, demand, grade, wind, p);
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
