using System;
using System.Collections.Generic;
using System.Linq;
using Newtonsoft.Json;
using Terraria;
using Terraria.DataStructures;
using Terraria.ID;
using Terraria.ModLoader;

namespace BenchgridEvaluator;

public class BenchgridEvaluator : Mod { }

// With no player near, the game would despawn the NPC under test at its first tick.
public class KeepSubject : GlobalNPC
{
	public override bool CheckActive(NPC npc) => npc != Evaluator.subject;
}

// "benchgrid MARK COMMAND ..." prints "MARK=" and one line of JSON.
public class Evaluator : ModCommand
{
	internal static NPC subject;

	public override CommandType Type => CommandType.Console;
	public override string Command => "benchgrid";
	// Otherwise the game hands over the arguments in lower case, and no name matches.
	public override bool IsCaseSensitive => true;

	public override void Action(CommandCaller caller, string input, string[] args) {
		object reply;
		try {
			reply = new { value = Run(args[1], args[2..]) };
		}
		catch (NotSupportedException error) {
			reply = new { ours = error.Message };
		}
		catch (Exception error) {
			reply = new { raised = error.Message };
		}
		Console.WriteLine($"{args[0]}={JsonConvert.SerializeObject(reply)}");
	}

	private static object Run(string command, string[] args) {
		switch (command) {
			case "mods":
				return ModLoader.Mods.Select(mod => mod.Name);
			case "items":
				return ItemID.Search.Names.Where(name => ItemID.Search.GetId(name) > 0).ToDictionary(Named, name => Fields(
					new Item(ItemID.Search.GetId(name)),
					"damage defense useTime knockBack crit value rare maxStack healLife mana pick axe hammer shootSpeed"));
			case "entities":
				return NPCID.Search.Names.Where(name => NPCID.Search.GetId(name) > 0).ToDictionary(Named, name => Fields(
					ContentSamples.NpcsByNetId[NPCID.Search.GetId(name)], "lifeMax damage defense knockBackResist value aiStyle"));
			case "recipes":
				return Recipes();
			case "item":
				return Fields(new Item(ItemID.Search.GetId(Registered(args[0]))), args[1])[args[1]];
			case "recipe":
				return Recipes().GetValueOrDefault(Named(args[0]))?.Keys;
			case "spawn":
				var source = new EntitySource_DebugCommand("benchgrid");
				subject = Main.npc[NPC.NewNPC(source, Main.spawnTileX * 16, Main.spawnTileY * 16, NPCID.Search.GetId(Registered(args[0])))];
				return subject.active;
			case "strike":
				return subject.SimpleStrikeNPC(int.Parse(args[0]), 0);
			case "tick":
				// The world does not run without a player.
				for (int tick = int.Parse(args[0]); tick > 0; tick--)
					subject.UpdateNPC(subject.whoAmI);
				return null;
			case "npc":
				return Fields(subject, args[0])[args[0]];
			case "dropped":
				int type = ItemID.Search.GetId(Registered(args[0]));
				return Main.item.Where(item => item.active && item.type == type).Sum(item => item.stack);
			case "clear":
				foreach (Entity entity in Main.item.Concat<Entity>(Main.npc))
					entity.active = false;
				return null;
			default:
				throw new NotSupportedException(command);
		}
	}

	// Listings say Mod:Name, since a slash separates the parts of a path in `may_change`. The game says Mod/Name.
	private static string Named(string name) => name.Replace('/', ':');

	private static string Registered(string name) => name.Replace(':', '/');

	private static Dictionary<string, object> Fields(object thing, string names) => names.Split(' ').ToDictionary(
		name => name, name => (thing.GetType().GetField(name) ?? throw new NotSupportedException(name)).GetValue(thing));

	private static string Stack(Item item) => $"{item.stack} {Named(ItemID.Search.GetName(item.type))}";

	private static Dictionary<string, Dictionary<string, int>> Recipes() {
		var found = new Dictionary<string, Dictionary<string, int>>();
		foreach (Recipe recipe in Main.recipe.Take(Recipe.numRecipes).Where(recipe => !recipe.Disabled)) {
			string output = Named(ItemID.Search.GetName(recipe.createItem.type));
			var stations = recipe.requiredTile.Select(tile => $"at {Named(TileID.Search.GetName(tile))}");
			found.TryAdd(output, new());
			found[output][string.Join(", ", recipe.requiredItem.Select(Stack).Order().Concat(stations))] = recipe.createItem.stack;
		}
		return found;
	}
}
