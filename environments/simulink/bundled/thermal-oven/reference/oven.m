function y = oven(t, u, p)
% Two heat capacities under a PI controller that stops integrating while the power saturates.
n = numel(t);
dt = t(2) - t(1);
y = struct('chamber', zeros(n, 1), 'heater', zeros(n, 1), 'power', zeros(n, 1));
heater = u.ambient(1);
chamber = heater;
integral = 0;
for k = 1:n
    miss = u.setpoint(k) - chamber;
    wanted = p.Gca * (u.setpoint(k) - u.ambient(k)) + 60 * miss + integral;
    power = min(max(wanted, 0), p.Pmax);
    if power == wanted && abs(miss) < 3
        integral = integral + 0.1 * miss * dt;
    end
    y.chamber(k) = chamber;
    y.heater(k) = heater;
    y.power(k) = power;
    flow = p.Ghc * (heater - chamber);
    loss = (p.Gca + u.door(k) * p.Gdoor) * (chamber - u.ambient(k));
    heater = heater + dt * (power - flow) / p.Ch;
    chamber = chamber + dt * (flow - loss) / p.Cc;
end
end
