game: luanti
level: L4
mod: market
request: Add an economy, with wallets, market stalls whose prices follow their stock, a bank and loans.
requirements:
  - A player's coins, savings and debt are the metadata integers "market:coins", "market:savings" and "market:debt". A new player has 50 coins.
  - Each market:stall node trades default:steel_ingot, and starts with 10 in stock. Its price is 30 minus its stock, and at least 5.
  - A punch on a stall buys one ingot at the price, if there is stock and the player has the coins.
  - A right click with ingots in hand sells one, for half the price before the sale, rounded down.
  - Every 60 s after a stall is placed, its stock moves one step towards 10.
  - The commands /deposit N, /withdraw N, /borrow N and /pay NAME N move whole, positive amounts, and do nothing if they cannot be met in full. The first three work only within 4 nodes of a market:bank node.
  - Debt may never pass 100 by borrowing. While a player has debt, what they earn by selling pays it off first.
  - Every 120 s, savings grow by 5%, rounded down, and debt by 10%, rounded up.
  - A player who dies loses half their coins, with the loss rounded down. Savings are safe.
