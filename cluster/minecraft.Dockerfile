# Minecraft 1.21.1, Fabric loader 0.19.3, Gradle 8.12, Java 21. You bring the server: see docs/reference/games.md.
# docker build -t benchgrid-minecraft --build-context game=YOUR_FOLDER \
#     --build-context evaluator=actors/games/fabric_mod -f cluster/minecraft.Dockerfile cluster
FROM gradle:8.12-jdk21
RUN apt-get update && apt-get install -y --no-install-recommends nodejs && rm -rf /var/lib/apt/lists/*
COPY --from=game server /opt/game/server
COPY --from=evaluator . /tmp/evaluator
# Sandboxes have no network, so Gradle and the launcher fetch all that they need now.
RUN cd /tmp/evaluator && gradle -g /opt/game/gradle-home --no-daemon build && rm -rf /tmp/evaluator \
    && cd /opt/game/server && grep -qi '^eula=true' eula.txt \
    && echo stop | java -jar fabric-server-launch.jar nogui \
    && test -d libraries/net/fabricmc/fabric-loader/0.19.3 && test -d versions/1.21.1 \
    && rm -rf world logs server.properties \
    && mkdir /opt/game/bin && ln -s "$JAVA_HOME/bin/java" /opt/game/bin/ && chmod -R a+rX /opt/game
