<MathWorks_version_info><version>25.1.0.2943329</version><release>R2025a</release></MathWorks_version_info>
