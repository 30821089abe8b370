function y = oven(t, u, p)
% Steers the stored heat to its value at equilibrium. Trapezoidal rule.
n = numel(t);
dt = t(2) - t(1);
x = u.ambient(1) * [1; 1];
capacity = diag([p.Ch, p.Cc]);
trace = zeros(n, 3);
for k = 1:n
    leak = p.Gca + u.door(k) * p.Gdoor;
    holding = leak * (u.setpoint(k) - u.ambient(k));
    missing = p.Ch * (u.setpoint(k) + holding / p.Ghc - x(1)) + p.Cc * (u.setpoint(k) - x(2));
    power = min(max(holding + 0.03 * missing, 0), p.Pmax);
    trace(k, :) = [x', power];
    conduction = [-p.Ghc, p.Ghc; p.Ghc, -p.Ghc - leak];
    x = x + (capacity - dt / 2 * conduction) \ (dt * (conduction * x + [power; leak * u.ambient(k)]));
end
y = struct('heater', trace(:, 1), 'chamber', trace(:, 2), 'power', trace(:, 3));
end
