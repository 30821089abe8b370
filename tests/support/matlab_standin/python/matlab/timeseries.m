function series = timeseries(data, time)
series = struct('Data', data, 'Time', time, 'Interpolation', 'linear');
end
