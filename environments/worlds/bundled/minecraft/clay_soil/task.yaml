game: minecraft
level: L1
mod: clay_soil
request: Dirt should sometimes hide a ball of clay.
requirements:
  - Mining dirt drops one clay ball a quarter of the time.
  - Dirt still always drops itself.
  - No other block changes, coarse dirt included.
protected: [src/main/resources/fabric.mod.json#id, build.gradle]
