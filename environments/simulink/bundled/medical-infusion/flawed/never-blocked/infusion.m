function y = infusion(t, u, p)
% Flawed: the line is always open.
n = numel(t);
dt = t(2) - t(1);
x = [0; 0; 0];
trace = zeros(n, 4);
for k = 1:n
    plasma = x(1);
    tissue = x(2);
    effect = x(3);
    target = u.target(k);
    loss = u.loss(k);
    patency = 1;
    level = min(target + 1.5 * (target - effect), 0.97 * p.Cmax);
    leaving = (p.CL + loss) * plasma + p.Q * (plasma - tissue);
    dose = min(max(leaving + 0.1 * p.V1 * (level - plasma), 0), p.Dmax);
    trace(k, :) = [x', dose];
    half = x + dt / 2 * rates(x, dose, loss, patency, p);
    x = x + dt * rates(half, dose, loss, patency, p);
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
