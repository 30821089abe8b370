function method = getinterpmethod(series)
method = series.Interpolation;
end
