package claysoil;

import net.fabricmc.api.ModInitializer;

public class ClaySoil implements ModInitializer {
	@Override
	public void onInitialize() {
	}
}
