game: luanti
level: L1
mod: slow_burn
request: Coal should go further, and iron should take longer to smelt.
requirements:
  - A coal lump burns for 80 s in a furnace, and a coal block for 800 s.
  - Smelting an iron lump takes 6 s, and still gives one steel ingot.
  - The recipe for torches, a coal lump over any stick, gives 8 of them.
  - Every other fuel and recipe stays as it is.
