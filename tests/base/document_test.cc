#include "base/document.h"

#include "tests/support/files.h"

namespace rowfleet {
namespace {

Field Yaml(std::string_view text) { return Must(Field::ParseYaml(text, "f")); }

TEST(Document, YamlScalarsAreWhatTheirReaderWants) {
  const Field file = Yaml("a: 1_000\nb: 1e6\nc: Yes\nd: 007\ne: [0.5, 2]\nf:");
  EXPECT_EQ(Must(file.Get<int64_t>("a")), 1000);
  EXPECT_EQ(Must(file.Get<int64_t>("b")), 1'000'000);
  EXPECT_TRUE(Must(file.Get<bool>("c")));
  EXPECT_EQ(Must(file.Get<std::string>("d")), "007");
  EXPECT_THAT(Must(file.Get<std::vector<double>>("e")), ElementsAre(0.5, 2));
  EXPECT_FALSE(file.Find("f"));
}

TEST(Document, AnErrorGivesTheLineAndThePath) {
  const Field file = Yaml("# c\nouter:\n  list:\n    - 1\n    - .nan\n  colour: red");
  const Field outer = Must(file.Get("outer"));
  EXPECT_ERROR(outer.Get<std::vector<double>>("list"), kInvalidArgument,
               "f, line 5, outer.list[1]: expected a finite number, and found \".nan\"");
  EXPECT_ERROR(outer.CheckKeys({"list", "cover", "color"}), kInvalidArgument,
               "line 6, outer.colour: there is no such key; the nearest is \"color\"");
  EXPECT_ERROR(outer.Get("x"), kInvalidArgument, "line 2, outer: \"x\" is missing");
  EXPECT_ERROR(Must(Field::ParseJson(R"({"a": [1, 2.5]})", "f")).Get<IdList>("a"), kInvalidArgument,
               "f, a[1]: expected a whole number");
}

TEST(Document, WhatIsAmbiguousOrEndlessIsRefused) {
  EXPECT_ERROR(Field::ParseYaml("a: 1\nb: 2\na: 3", "f"), kInvalidArgument,
               "line 3: \"a\" is on line 1 too");
  EXPECT_ERROR(Field::ParseYaml("a: 1\n---\na: 2", "f"), kInvalidArgument, "second document");
  EXPECT_ERROR(Field::ParseYaml("[0, 1],\n[2, 3]", "f"), kInvalidArgument, "line 1, column 7");
  EXPECT_ERROR(Field::ParseYaml("a: &x [*x]", "f"), kInvalidArgument, "nests or repeats");
  EXPECT_ERROR(Field::ParseYaml("a: 1\nb: [2", "f"), kInvalidArgument, "f is not YAML: line");
  EXPECT_ERROR(Field::ParseJson("[1,\n NaN]", "f"), kInvalidArgument, "line 2, column 2");
}

TEST(Document, Utf16KeepsEveryCharacter) {
  const TempDir folder;
  const std::u16string text = u"\ufeffa: Z\u00fcrich \u6771\U0001F30D\r\n";
  const std::string path = folder.Write("f", RawBytes(std::vector(text.begin(), text.end())));
  EXPECT_EQ(Must(Must(Field::Load("file", path)).Get<std::string>("a")),
            "Z\u00fcrich \u6771\U0001F30D");
}

TEST(Document, HalfASurrogatePairIsMarkedAndTheRestIsKept) {
  const TempDir folder;
  const std::vector<char16_t> text = {u'a', u':', u' ', u'1', 0xd800, u'2', 0xd800};
  const std::string path = folder.Write("f", RawBytes(text));
  EXPECT_EQ(Must(Must(Field::Load("file", path)).Get<std::string>("a")),
            "1\ufffd"
            "2\ufffd");
}

}  // namespace
}  // namespace rowfleet
