#include "base/text.h"
#include "input_fixture.h"

namespace crashbisect::inline packaging {
namespace {

using Lists = ScratchFolderTest;

TEST_F(Lists, OfPipSayTheSameInEveryForm) {
  for (const std::string form : {
           "foo-bar==1.2\ntorch==2.1.0+cu121\n",
           "# saved\n\n  Foo_Bar == v1.2  # why\ntorch===2.1.0+cu121\npkg_resources==0.0.0\nfoo.bar==1.2.0",
           "Package Version\n------- -------\nFoo_Bar 1.2\ntorch   2.1.0+cu121\n\n[notice] A new release of "
           "pip\n",
           "```\n(env) $ pip list\nWARNING: old\nFoo_Bar\t1.2\ntorch\t2.1.0+cu121\n```\n",
           "Package Version Latest Type\n------- ------- ------ ----\nfoo-bar 1.2 2 wheel\ntorch 2.1.0+cu121 "
           "3 wheel",
           R"([{"name": "Foo_Bar", "version": "1.2"}, {"name": "torch", "version": "2.1.0+cu121"}])"
           "\n[notice] A new release of pip\n",
           "# "
           "saved\n[\n\t{\"name\":\"foo-bar\",\"version\":\"1.2\"},\n\t{\"name\":\"torch\",\"version\":\"2.1."
           "0+"
           "cu121\"}\n]",
           "dependencies:\n- pip:\n  - foo-bar==1.2\n  - torch==2.1.0+cu121\n",
       }) {
    const std::string crlf = replace_all(form, "\n", "\r\n");
    for (const std::string& saved : {form, crlf, "\xEF\xBB\xBF" + form, as_utf16(crlf)}) {
      EXPECT_EQ(spelled(list(saved).entries), (Texts{"foo-bar==1.2", "torch==2.1.0+cu121"})) << form;
    }
  }
}

TEST_F(Lists, OfCondaSayTheSameInEveryForm) {
  for (const std::string form : {
           "# packages in environment at /opt/conda:\n#\n# Name  Version  Build  Channel\n"
           "_libgcc_mutex 0.1 main conda-forge\npython 3.9.18 h1_0 conda-forge\nFoo_Bar 1.2 pypi_0 pypi\n",
           "List of packages in environment: \"/x\"\n\n  Name  Version  Build  Channel\n──────\n"
           "  _libgcc_mutex 0.1 main conda-forge\n  python 3.9.18 h1_0 conda-forge\n  foo-bar 1.2 pypi_0 "
           "pypi\n",
           R"([{"name": "_libgcc_mutex", "version": "0.1", "build_string": "main", "channel": "conda-forge"},
               {"name": "python", "version": "3.9.18", "build_string": "h1_0", "channel": "conda-forge"},
               {"name": "foo-bar", "version": "1.2", "build_string": "pypi_0", "channel": "pypi"}])",
           "name: x\nchannels: [conda-forge, nodefaults]\ndependencies:\n  - "
           "conda-forge::_libgcc_mutex=0.1=main\n"
           "  - python=3.9.18=h1_0\n  - pip:\n      - foo-bar==1.2\nprefix: /x\n",
       }) {
    const PackageList read = list(form);
    EXPECT_EQ(spelled(read.entries), (Texts{"_libgcc_mutex==0.1 conda main conda-forge", "foo-bar==1.2"}))
        << form;
    EXPECT_EQ(read.python, "3.9.18");
    EXPECT_EQ(read.sources.channels, Texts{"conda-forge"});
  }
}

TEST_F(Lists, ExportedByCondaKeepBuildsAndChannels) {
  EXPECT_EQ(spelled(list("# platform: linux-64\nopenssl=1.1.1w=h7_0\nsix=1.16.0=pypi_0\n").entries),
            (Texts{"openssl==1.1.1w conda h7_0 ", "six==1.16.0"}));
  const PackageList urls =
      list("@EXPLICIT\nhttp://127.0.0.1:1/mine/linux-64/ca-certs-2024.2-h0_0.conda#ab12\n");
  EXPECT_EQ(spelled(urls.entries), Texts{"ca-certs==2024.2 conda h0_0 mine"});
  EXPECT_EQ(urls.sources.channels, Texts{"http://127.0.0.1:1/mine"});
  EXPECT_EQ(spelled(list("# Name Version Build Channel\nzlib 1.2 h5_0\n").entries),
            Texts{"zlib==1.2 conda h5_0 defaults"});
}

TEST_F(Lists, KeepWhatIsNotExactLoose) {
  const PackageList pip = list(
      "numpy (>= 1.20, <2)\nscipy\nh5py==3.*\nJAX[CUDA12]==0.4.1\nold==1;python_version<'3.8'\n"
      "far @ git+http://127.0.0.1:1/far.git@abc\n-e "
      "git+ssh://git@127.0.0.1/r.git@def#egg=My_Lib&subdirectory=py\n"
      "http://127.0.0.1:1/w/torch-2.1%2Bcpu-cp39-cp39-linux_x86_64.whl\n");
  EXPECT_EQ(spelled(pip.entries), Texts{"jax==0.4.1"});
  EXPECT_EQ(pip.loose_pip,
            (Texts{"numpy>=1.20,<2", "scipy", "h5py==3.*", "jax[cuda12]==0.4.1",
                   "old==1 ; python_version<'3.8'", "far @ git+http://127.0.0.1:1/far.git@abc",
                   "my-lib @ git+ssh://git@127.0.0.1/r.git@def#subdirectory=py",
                   "torch @ http://127.0.0.1:1/w/torch-2.1%2Bcpu-cp39-cp39-linux_x86_64.whl"}));

  const PackageList conda =
      list("dependencies: [python=3.9, numpy=1.21, scipy=1.7.3, pandas>=1, h5py=3.1.0.*]\n");
  EXPECT_EQ(conda.python, "3.9");
  EXPECT_EQ(spelled(conda.entries), Texts{"scipy==1.7.3 conda  "});
  EXPECT_EQ(conda.loose_conda, (Texts{"numpy=1.21", "pandas>=1", "h5py=3.1.0.*"}));
}

TEST_F(Lists, BringEditableAndLocalInstallsAlong) {
  write_file("src/pyproject.toml", "[tool.x]\nname = 'no'\n[project]\nversion = '1'\n\nname = \"My_Job\"\n");
  write_file("w/a_b-1.0-py3-none-any.whl", "");
  const Texts editable{"my-job==0.1 -e " + at("src")};
  EXPECT_EQ(
      spelled(list("# Editable install with no version control (my_job==0.1)\n-e " + at("src")).entries),
      editable);
  EXPECT_EQ(
      spelled(
          list("Package Version Editable project location\n--- --- ---\nmy_job 0.1 " + at("src")).entries),
      editable);
  EXPECT_EQ(spelled(list("Package Version Editable project location Location Installer\nmy_job 0.1 " +
                         at("src") + "  /site pip\nsix 1.0   /site pip\n")
                        .entries),
            (Texts{editable[0], "six==1.0"}));
  EXPECT_EQ(
      spelled(list(R"([{"name": "my_job", "version": "0.1", "editable_project_location": "src"}])").entries),
      editable);
  EXPECT_EQ(
      spelled(list("-e src\n./w/a_b-1.0-py3-none-any.whl\nc @ file://" + replace_all(at("w"), " ", "%20"))
                  .entries),
      (Texts{"my-job== -e " + at("src"), "a-b==1.0 at " + at("w/a_b-1.0-py3-none-any.whl"),
             "c== at " + at("w")}));
}

TEST_F(Lists, FollowIncludesConstraintsAndOptions) {
  write_file("sub/base.txt", "-c pins.txt\n--find-links=.\nnumpy\n");
  write_file("sub/pins.txt", "numpy==1.22\nsix==1.16\n");
  const PackageList read = list(
      "-i http://127.0.0.1:1/s\n--extra-index-url http://127.0.0.1:2/s\n--no-index\n--only-binary :all:\n"
      "--no-binary A_B\n-r sub/base.txt\nx==1 --hash=sha256:ab\n");
  EXPECT_EQ(spelled(read.entries), (Texts{"numpy==1.22", "x==1"}));
  EXPECT_EQ(read.entries.at(1).hashes, Texts{"sha256:ab"});
  EXPECT_EQ(spelled(read.constraints), Texts{"six==1.16"});
  EXPECT_EQ(read.sources.index, "http://127.0.0.1:1/s");
  EXPECT_EQ(read.sources.extra_indexes, Texts{"http://127.0.0.1:2/s"});
  EXPECT_EQ(read.sources.find_links, Texts{at("sub")});
  EXPECT_TRUE(read.sources.no_index);
  EXPECT_EQ(read.build_from_source, Texts{"a-b"});
}

TEST_F(Lists, NameEveryEntryThatCannotComeAlong) {
  EXPECT_THAT(list_refusal("a==1\nnumpy @ file:///nowhere/build\nsix @ file:///nowhere/build\n"
                           "-e /nowhere/mine\ngit+http://127.0.0.1:1/nameless.git\n"),
              AllOf(HasSubstr("list.txt:2:1: numpy, six can't come along: it was installed from"),
                    HasSubstr("give a version"), HasSubstr("list.txt:4:1: mine can't come along"),
                    HasSubstr("list.txt:5:1: nameless.git can't come along")));
  EXPECT_THAT(list_refusal("# Name Version Build Channel\nmine 0.1 dev_0 <develop>\n"),
              HasSubstr("2:1: mine can't come along"));
}

TEST_F(Lists, PlaceEachMistake) {
  write_file("caps.txt", "numpy<2\n");
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"Foo_Bar==1\nfoo-bar==2\n",
       "list.txt:2:1: 'foo-bar' is listed twice: as '2' here, and as '1' at list.txt:1:1"},
      {"a==1\n  b=2\n", "list.txt:2:3: 'b=2' isn't a requirement"},
      {"", "list.txt: this file lists no package"},
      {"a==one\n", "list.txt:1:1: 'one' isn't a version of a"},
      {"--frobnicate\n", "list.txt:1:1: '--frobnicate' isn't an option"},
      {"-r list.txt\n", "list.txt:1:1: 'list.txt' includes itself"},
      {"-c caps.txt\n", "caps.txt:1:1: numpy can't come along: a constraint"},
      {"Package Version\nlonely\n", "list.txt:2:1: 'lonely' isn't a row"},
      {"\n[{\"name\": \"a\"}]", "list.txt:2:2: each package of a JSON list needs"},
      {std::string("PK\3\4\0\0\0\0\1", 9), "list.txt: this isn't a text file"},
  };
  for (const auto& [content, message] : mistakes) EXPECT_THAT(list_refusal(content), StartsWith(message));
}

TEST_F(Lists, LeaveOutCrashbisectItself) {
  EXPECT_EQ(spelled(list("a==1\ncrashbisect==1.0.0\n").entries), Texts{"a==1"});
  EXPECT_EQ(spelled(list("a==1\ncrashbisect @ file:///gone/crashbisect-1-py3-none-any.whl\n").entries),
            Texts{"a==1"});
}

TEST_F(Lists, BecomeRequirementsOnce) {
  EnvironmentSpec spec{.python = "3.8"};
  add_package_list(spec,
                   list("dependencies:\n- python=3.9\n- zlib=1.2=h0\n- pip: ['jax[cpu]==0.4', six==1]\n"));
  EXPECT_EQ(spec.python, "3.8");
  EXPECT_EQ(spec.conda, Texts{"zlib=1.2=h0"});
  EXPECT_EQ(spec.pip, (Texts{"six==1", "jax[cpu]==0.4"}));
}

}  // namespace
}  // namespace crashbisect::inline packaging
