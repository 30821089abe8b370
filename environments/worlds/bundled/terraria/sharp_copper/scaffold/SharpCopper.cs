using Terraria.ModLoader;

namespace SharpCopper;

public class SharpCopper : Mod { }
