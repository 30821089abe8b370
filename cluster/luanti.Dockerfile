# docker build -t benchgrid-luanti -f cluster/luanti.Dockerfile cluster
FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends "minetest-server=5.6.1*" nodejs \
    && rm -rf /var/lib/apt/lists/*
