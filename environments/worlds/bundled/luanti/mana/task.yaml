game: luanti
level: L4
mod: mana
request: Add magic, with mana, spells, experience, and altars that are built from the game's own blocks.
requirements:
  - A player's mana and experience are the metadata integers "mana:mana" and "mana:xp". A new player has 20 mana.
  - The level is 1 below 30 experience, 2 from 30 and 3 from 90. Mana holds at most 20 times the level.
  - Mana returns at 1 every 2 s, or at 3 every 2 s within 4 nodes of a working altar. Altars do not add up.
  - A mana:altar node works while default:mese lies directly below it and each of its four sides touches default:obsidian.
  - Spells are tools that are used with a left click. A cast spends its cost and gives as much experience. A spell that cannot be cast changes nothing.
  - mana:mend costs 8, and heals the caster by 2 plus twice the level that they had before the cast. It cannot be cast at full health.
  - mana:bolt costs 5, and deals 4 damage to the player that it points at. It cannot be cast at nothing, nor within 3 s of the caster's last bolt.
  - mana:ward costs 10 and needs level 2. For 20 s, the caster pays for damage of any kind with 2 mana a point, and takes only what they cannot pay for.
  - Death ends a ward, empties the mana, and takes the experience back to the start of the present level.
