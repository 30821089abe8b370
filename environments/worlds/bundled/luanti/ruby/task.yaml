game: luanti
level: L2
mod: ruby
request: Add rubies, with an ore, a storage block and a pickaxe.
requirements:
  - The node ruby:ore has the group cracky = 1, and drops 2 of the item ruby:gem.
  - The ore generates in default:stone, at y = -256 and below only.
  - Nine gems make one ruby:block, which gives nine gems back. The block has the group cracky = 1.
  - ruby:pick is made of three gems over two sticks, like the other pickaxes.
  - It digs default:stone in 0.25 s, can dig obsidian, and deals 5 damage.
  - The pickaxe and the block have textures of their own in the game's style, textures/ruby_pick.png and textures/ruby_block.png.
