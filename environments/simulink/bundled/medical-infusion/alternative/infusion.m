function y = infusion(t, u, p)
% An I-P plasma loop that knows no clearance, under a proportional effect loop. Classical Runge-Kutta.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0];
total = 0;
trace = zeros(n, 4);
for k = 1:n
    plasma = x(1);
    tissue = x(2);
    effect = x(3);
    target = u.target(k);
    loss = u.loss(k);
    patency = u.patency(k);
    level = min(target + (target - effect), 0.92 * p.Cmax);
    wanted = total - 0.25 * p.V1 * plasma;
    dose = min(max(wanted, 0), p.Dmax);
    total = total + patency * 0.015 * p.V1 * (level - plasma) * dt + dose - wanted;
    if patency == 0
        total = 0.25 * p.V1 * plasma;
    end
    trace(k, :) = [x', dose];
    k1 = rates(x, dose, loss, patency, p);
    k2 = rates(x + dt / 2 * k1, dose, loss, patency, p);
    k3 = rates(x + dt / 2 * k2, dose, loss, patency, p);
    k4 = rates(x + dt * k3, dose, loss, patency, p);
    x = x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4);
end
y.plasma = trace(:, 1);
y.tissue = trace(:, 2);
y.effect = trace(:, 3);
y.dose = trace(:, 4);
end

function dx = rates(x, dose, loss, patency, p)
% The state is plasma, tissue, effect.
dx = [(patency * dose - (p.CL + loss) * x(1) - p.Q * (x(1) - x(2))) / p.V1
      p.Q * (x(1) - x(2)) / p.V2
      p.ke * (x(1) - x(3))];
end
