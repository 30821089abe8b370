game: luanti
level: L1
mod: rich_ground
request: Make digging more rewarding, by changing the drop tables of four nodes.
requirements:
  - Gravel drops flint one time in 4, and otherwise gravel. It never drops both.
  - Ordinary leaves (default:leaves) drop a sapling one time in 5, and otherwise leaves.
  - Coal ore always drops 2 coal lumps, and clay 6 clay lumps.
  - Keep the chances in the nodes' `drop` tables, as rarities.
