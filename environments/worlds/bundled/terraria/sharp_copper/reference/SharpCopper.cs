using Terraria;
using Terraria.ID;
using Terraria.ModLoader;

namespace SharpCopper;

public class SharpCopper : Mod { }

public class Sharper : GlobalItem
{
	public override void SetDefaults(Item item) {
		if (item.type == ItemID.CopperShortsword) {
			item.damage = 12;
			item.useTime = 10;
		}
	}
}
