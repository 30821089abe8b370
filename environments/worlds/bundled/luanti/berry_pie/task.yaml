game: luanti
level: L2
mod: berry_pie
request: Add a blueberry pie that is baked in a tin.
requirements:
  - berry_pie:tin is made from three tin ingots in a V, as a bucket is from steel. The recipe gives 2.
  - berry_pie:raw is made from one tin, one farming:flour and two default:blueberries, in any arrangement.
  - Baking it takes 12 s and gives berry_pie:pie, which stacks to 4.
  - Eating the pie restores 9 health points and gives the tin back, also from a stack of pies.
  - Eating it raw costs 2 health points, and gives the tin back too.
  - The pie has a texture of its own in the game's style, textures/berry_pie_pie.png.
