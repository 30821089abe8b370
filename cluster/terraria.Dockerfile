# tModLoader v2026.05.3.0 on .NET 8. You bring that release, unpacked as YOUR_FOLDER/tModLoader: see docs/reference/games.md.
# docker build -t benchgrid-terraria --build-context game=YOUR_FOLDER -f cluster/terraria.Dockerfile cluster
FROM ubuntu:24.04
RUN apt-get update && apt-get install -y --no-install-recommends dotnet-sdk-8.0 nodejs && rm -rf /var/lib/apt/lists/*
COPY --from=game tModLoader /opt/game/tModLoader
RUN grep -qF 2026.05.3.0 /opt/game/tModLoader/tModLoader.dll && chmod -R a+rX /opt/game
