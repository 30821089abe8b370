game: luanti
level: L3
mod: timber
request: Let an axe fell a whole tree at once.
requirements:
  - Digging a node of the group tree with a tool of the group axe also removes the logs of the same kind that are connected to it, by faces, edges or corners.
  - Only logs at the height of the dug one or above it fall, and connections through lower logs do not count.
  - At most 12 logs fall in all, the dug one included. The player gets each, in the inventory or on the ground.
  - Each log wears the axe as if it had been dug by itself. When the axe breaks, no more logs fall.
  - Nothing more falls if the player is sneaking.
  - Logs that a player placed never fall with others, and digging one fells nothing.
  - Logs that are protected from the player (minetest.is_protected) stay.
