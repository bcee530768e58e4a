#include "base/secrets.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace crashbisect::inline base {
namespace {

SecretMask mask_knowing(const Variables& variables) {
  SecretMask mask;
  mask.learn(variables);
  return mask;
}

TEST(Secrets, NamesAreJudgedByTheirWords) {
  for (const auto* name : {"HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID", "PGPASSWORD", "DB_PASS",
                           "MYSQL_PWD", "WANDB_API_KEY", "--api-key", "accessToken", "token"}) {
    EXPECT_TRUE(looks_secret(name)) << name;
  }
  for (const auto* name :
       {"TOKENIZERS_PARALLELISM", "MAX_TOKENS", "PWD", "OLDPWD", "SSH_AUTH_SOCK", "--key", "HF_TOKEN_PATH",
        "--eos-token", "--sort-key", "GIT_AUTHOR_NAME", "--pass-env", ""}) {
    EXPECT_FALSE(looks_secret(name)) << name;
  }
}

TEST(Secrets, AKnownValueIsMaskedEverywhereAndComesBack) {
  const auto mask = mask_knowing({{"HF_TOKEN", "plain-value-1"}, {"EDITOR", "some-editor"}});
  const std::string text = "a plain-value-1,xplain-value-1y some-editor";
  EXPECT_EQ(mask.mask(text), "a [secret:HF_TOKEN],x[secret:HF_TOKEN]y some-editor");
  EXPECT_EQ(mask.unmask(mask.mask(text)), text);
}

TEST(Secrets, TrivialValuesStay) {
  const auto mask = mask_knowing(
      {{"USE_TOKEN", "false"}, {"A_KEY", "100000"}, {"B_AUTH", "disabled"}, {"C_CREDENTIALS", "/dev/null"}});
  EXPECT_EQ(mask.mask("false 100000 disabled /dev/null"), "false 100000 disabled /dev/null");
}

TEST(Secrets, NoPartOfNestedOrOverlappingValuesIsLeft) {
  const auto mask =
      mask_knowing({{"A_TOKEN", "abcdefgh"}, {"B_TOKEN", "abcdefgh-long"}, {"C_TOKEN", "fghijklm"}});
  EXPECT_EQ(mask.mask("abcdefgh-long"), "[secret:B_TOKEN]");
  EXPECT_EQ(mask.mask("abcdefghijklm"), "[secret:A_TOKEN][secret:C_TOKEN]");
}

TEST(Secrets, MaskingTwiceChangesNothing) {
  const auto mask = mask_knowing({{"DB_PASSWORD", "secret"}, {"INDEX", "http://me:pw@127.0.0.1/simple"}});
  const auto once = mask.mask("secret http://me:pw@127.0.0.1/simple");
  EXPECT_EQ(once, "[secret:DB_PASSWORD] http://[secret:INDEX]@127.0.0.1/simple");
  EXPECT_EQ(mask.mask(once), once);
  EXPECT_EQ(mask.unmask(once), "secret http://me:pw@127.0.0.1/simple");
}

TEST(Secrets, APasswordFromAUrlIsMaskedOnItsOwnToo) {
  const auto mask = mask_knowing({{"PIP_INDEX_URL", "https://me:open%21sesame@index.example/simple"}});
  EXPECT_THAT(mask.mask("open%21sesame or open!sesame"), testing::Not(testing::HasSubstr("sesame")));
}

TEST(Secrets, UrlsLoseCredentialsThatNobodyTaught) {
  const SecretMask mask;
  EXPECT_EQ(mask.mask("at https://me:p@ss@index.example/a@b"),
            "at https://[secret:URL_PASSWORD]@index.example/a@b");
  EXPECT_EQ(mask.mask("https://index.example/f?a=1&token=abcdef12&b"),
            "https://index.example/f?a=1&token=[secret:TOKEN]&b");
  const std::string harmless = "ssh://git@code.example/x https://code.example/x@v1 ://";
  EXPECT_EQ(mask.mask(harmless), harmless);
}

TEST(Secrets, WellKnownShapesAreMaskedAmidBytesThatAreNotText) {
  const SecretMask mask;
  EXPECT_EQ(mask.mask("\xff hf_" + std::string(34, 'a') + " \xfe"), "\xff [secret:TOKEN] \xfe");
  EXPECT_EQ(mask.mask("Authorization: Bearer abcdefgh123\n"), "Authorization: Bearer [secret:TOKEN]\n");
  EXPECT_EQ(mask.mask("hf_hub_download"), "hf_hub_download");
}

TEST(Secrets, AValueIsFoundAsJsonWouldPrintIt) {
  const auto mask = mask_knowing({{"A_PASSWORD", R"(pa"ss\word)"}});
  const std::string json = R"({"p": "pa\"ss\\word"})";
  EXPECT_EQ(mask.mask(json), R"({"p": "[secret:A_PASSWORD~2]"})");
  EXPECT_EQ(mask.unmask(mask.mask(json)), json);
}

TEST(Secrets, OptionsAreLearntInEachSpelling) {
  SecretMask mask;
  mask.learn_arguments({"train.py", "--api-key", "value-one", "token=value-two",
                        "--set=env.MY_SECRET=value-3", "--use-token", "--steps", "value-four", "--with",
                        "id-token==1.2.3.4"});
  EXPECT_EQ(mask.mask("value-one value-two value-3 --steps value-four ==1.2.3.4"),
            "[secret:API_KEY] [secret:TOKEN] [secret:MY_SECRET] --steps value-four ==1.2.3.4");
}

TEST(Secrets, AForgottenSecretIsNamedAndAVariableSuppliesIt) {
  EXPECT_THAT([] { (void)SecretMask().unmask("--api-key [secret:API_KEY]"); },
              testing::ThrowsMessage<UserError>(testing::HasSubstr("API_KEY")));
  EXPECT_EQ(mask_knowing({{"API_KEY", "value-one"}}).unmask("[secret:API_KEY] [secret:"),
            "value-one [secret:");
}

TEST(Secrets, EveryOrdinaryWayToWriteOneIsMasked) {
  const std::string value = "Zq8planted4Xw71";
  const auto forms = split_lines(read_file(fs::path(__FILE__).parent_path() / "../e2e/secret_forms.txt"));
  ASSERT_GE(forms.size(), 40U);
  for (const std::string& form : forms) {
    std::string text = form;
    text.replace(text.find('@'), 1, value);
    const std::string masked = SecretMask().mask(text);
    EXPECT_THAT(masked, testing::Not(testing::HasSubstr("planted"))) << form;
    EXPECT_EQ(SecretMask().mask(masked), masked);
    const std::string in_a_string =
        "'x\\n" + replace_all(replace_all(text, "\\", "\\\\"), "'", "\\'") + "\\n'";
    EXPECT_THAT(SecretMask().mask(in_a_string), testing::Not(testing::HasSubstr("planted"))) << in_a_string;
  }
}

TEST(Secrets, OrdinaryLogsAndCodeKeepTheirTokenizersKeysAndHashes) {
  for (const std::string text : {"tokenizer=bert-base-uncased-v2",
                                 "max_new_tokens: 1024000",
                                 "eos_token='<|endoftext|>'",
                                 "pad_token_id=50256000",
                                 "next token: tomorrow",
                                 "token: 1234567890123",
                                 "KeyError: 'input_ids'",
                                 "missing key: encoder.layers.weight",
                                 "--data-key input_ids",
                                 "cache_key=9f86d081884c7d659a2f",
                                 "sha256=9f86d081884c7d659a2feaa0c55ad015",
                                 "key = jax.random.PRNGKey(0)",
                                 "api_key = os.environ['API_KEY']",
                                 "login(password=args.password, token=token)",
                                 "token=None",
                                 "password: ${DB_PASSWORD}",
                                 "if password == expected_value:",
                                 "the password is incorrect",
                                 "20 passed in 1.25s",
                                 "use_auth_token=True",
                                 "secret: Optional[str]"}) {
    EXPECT_EQ(SecretMask().mask(text), text);
  }
}

TEST(Secrets, OneInsideAShellCommandIsLearntAndAColumnsNameIsNot) {
  SecretMask mask;
  const std::string command = "API_KEY=plain-value-1 python a.py";
  mask.learn_arguments({"bash", "-c", "cd x && " + command, "--data-key", "input_ids"});
  EXPECT_EQ(mask.mask("plain-value-1 input_ids"), "[secret:API_KEY] input_ids");
  EXPECT_EQ(mask.unmask(mask.mask(command)), command);
}

TEST(Secrets, EachVariableThatSlurmExportsIsLearntAlone) {
  SecretMask mask;
  mask.learn_arguments({"--sbatch=--export=A_TOKEN=value-one,ALL,B_TOKEN=value-two,C=value-3"});
  EXPECT_EQ(mask.mask("value-one,ALL value-two value-3"), "[secret:A_TOKEN],ALL [secret:B_TOKEN] value-3");
}

TEST(Secrets, EachWayThatSourcesHoldOneIsLearnt) {
  for (const char* source :
       {"API_KEY = 'planted-value'", "MY_TOKEN: str = \"planted-value\"",
        "x=1\nexport MY_TOKEN=planted-value\n", "os.environ.get('MY_TOKEN', 'planted-value')",
        "os.getenv('MY_TOKEN', 'planted-value')",
        "p.add_argument('--api-key', type=str, default='planted-value')",
        "db:\n  password: planted-value\n"}) {
    SecretMask mask;
    mask.learn_source(source);
    EXPECT_THAT(mask.mask("f(planted-value)"), testing::StartsWith("f([secret:")) << source;
  }
}

TEST(Secrets, CodeThatOnlyRefersToOneStaysAsItIs) {
  for (const std::string code :
       {"API_KEY_VARIABLE = 'OPENAI_API_KEY'", "answer = ask()\nlogin(password=answer)",
        "def f(user, phrase):\n  login(password=phrase)", "url = f'https://{user}:{word}@host/'",
        "p.add_argument('--api-key', '--service-key')", "EOS_TOKEN = '<|endoftext|>'"}) {
    SecretMask mask;
    mask.learn_source(code);
    EXPECT_EQ(mask.mask(code), code);
  }
  EXPECT_EQ(SecretMask().mask("f(password=hunter, a=1)\nf(hunter, a=1)"),
            "f(password=[secret:PASSWORD], a=1)\nf(hunter, a=1)");
}

TEST(Secrets, ACommonWordOrNumberIsMaskedButNotWithinPathsNamesAndVersions) {
  const auto mask = mask_knowing({{"A_PASSWORD", "python"}, {"B_PASSWORD", "1.11.0"}});
  EXPECT_EQ(mask.mask("with 'python', 1.11.0."), "with '[secret:A_PASSWORD]', [secret:B_PASSWORD].");
  const std::string evidence = "/lib/python3.11/os.py libpython3.so run_python python.main 1.11.0.post1";
  EXPECT_EQ(mask.mask(evidence), evidence);
}

}  // namespace
}  // namespace crashbisect::inline base
