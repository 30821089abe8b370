package benchgrid;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.mojang.serialization.JsonOps;
import java.util.function.Function;
import net.fabricmc.api.ModInitializer;
import net.fabricmc.fabric.api.command.v2.CommandRegistrationCallback;
import net.fabricmc.loader.api.FabricLoader;
import net.minecraft.component.ComponentMap;
import net.minecraft.recipe.Recipe;
import net.minecraft.registry.Registries;
import net.minecraft.server.MinecraftServer;
import net.minecraft.server.command.CommandManager;
import net.minecraft.text.Text;

/** No vanilla command lists what is registered, so "benchgrid mods | items | recipes | entities" does, as JSON. */
public class Evaluator implements ModInitializer {
	@Override
	public void onInitialize() {
		answer("mods", server -> {
			JsonArray mods = new JsonArray();
			FabricLoader.getInstance().getAllMods().forEach(mod -> mods.add(mod.getMetadata().getId()));
			return mods;
		});
		answer("items", server -> {
			JsonObject items = new JsonObject();
			var ops = server.getRegistryManager().getOps(JsonOps.INSTANCE);
			Registries.ITEM.forEach(item -> items.add(Registries.ITEM.getId(item).toString(),
					ComponentMap.CODEC.encodeStart(ops, item.getComponents()).result().orElse(new JsonObject())));
			return items;
		});
		answer("recipes", server -> {
			JsonObject recipes = new JsonObject();
			var ops = server.getRegistryManager().getOps(JsonOps.INSTANCE);
			server.getRecipeManager().values().forEach(entry -> recipes.add(entry.id().toString(),
					Recipe.CODEC.encodeStart(ops, entry.value()).result().orElse(new JsonObject())));
			return recipes;
		});
		answer("entities", server -> {
			JsonObject entities = new JsonObject();
			Registries.ENTITY_TYPE.forEach(type -> {
				JsonObject entity = new JsonObject();
				entity.addProperty("width", type.getWidth());
				entity.addProperty("height", type.getHeight());
				entity.addProperty("fire_immune", type.isFireImmune());
				entity.addProperty("spawn_group", type.getSpawnGroup().getName());
				entities.add(Registries.ENTITY_TYPE.getId(type).toString(), entity);
			});
			return entities;
		});
	}

	private static void answer(String word, Function<MinecraftServer, JsonElement> value) {
		CommandRegistrationCallback.EVENT.register((dispatcher, access, environment) -> dispatcher.register(
				CommandManager.literal("benchgrid").then(CommandManager.literal(word).executes(context -> {
					// RCON splits a reply at any byte, so it must be ASCII.
					String json = value.apply(context.getSource().getServer()).toString().replaceAll("[^ -~]", "?");
					context.getSource().sendFeedback(() -> Text.literal(json), false);
					return 1;
				}))));
	}
}
