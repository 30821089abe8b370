game: luanti
level: L3
mod: venom
request: Add poison, a dagger that inflicts it, and an antidote.
requirements:
  - The tool venom:dagger deals 2 damage. A hit on a player poisons them if one call of math.random() is below 0.4.
  - Eating a red mushroom always poisons the eater, on top of what it does now.
  - Poison takes 1 health point every 2 s for 10 s, the first 2 s after it begins. It never takes the last point.
  - A poisoned player walks at speed 0.6 (the physics override), and at 1 again afterwards.
  - Poisoning a poisoned player starts the 10 s again, and does not make the damage faster.
  - Using venom:antidote uses one up, cures at once, and prevents poisoning for 30 s.
  - Death cures. Leaving and joining again does not.
