game: luanti
level: L2
mod: lantern
request: Add a copper lantern that can be switched on and off.
requirements:
  - lantern:off is a node made from a torch with a copper ingot above and below it. It gives no light.
  - A right click turns it into lantern:on, which gives light of level 12, and another turns it back.
  - Both are placed facing the player (facedir), and keep their direction when switched.
  - Both can be dug by hand, and drop lantern:off. The lit one is not in the creative inventory.
  - The lit lantern has a texture of its own in the game's style, textures/lantern_on.png.
