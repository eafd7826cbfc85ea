#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace rowfleet {

// An SVG image, drawn from back to front. `text` and `hint` are escaped; `style` is trusted markup.
class Svg {
 public:
  struct Point {
    double x;
    double y;
  };

  void Text(Point at, const std::string& text, const std::string& style = "") {
    absl::StrAppendFormat(&body_, "<text x='%.1f' y='%.1f' %s>%s</text>\n", at.x, at.y, style,
                          Escape(text));
  }

  // The `hint` shows under the pointer.
  void Box(Point at, Point size, const std::string& style, const std::string& hint = "") {
    absl::StrAppendFormat(&body_,
                          "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' %s>%s</rect>\n", at.x,
                          at.y, size.x, size.y, style, Title(hint));
  }

  void Line(const std::vector<Point>& points, const std::string& style,
            const std::string& hint = "") {
    body_ += "<polyline points='";
    for (const Point& point : points) absl::StrAppendFormat(&body_, "%.1f,%.1f ", point.x, point.y);
    body_ += Cat("' fill='none' ", style, ">", Title(hint), "</polyline>\n");
  }

  std::string Finish(Point size) const {
    return absl::StrFormat(
        "<svg xmlns='http://www.w3.org/2000/svg' width='%1$.0f' height='%2$.0f' "
        "viewBox='0 0 %1$.0f %2$.0f' font-family='sans-serif' font-size='12'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n%3$s</svg>\n",
        size.x, size.y, body_);
  }

 private:
  static std::string Escape(const std::string& text) {
    // XML cannot represent the last two, U+FFFE and U+FFFF, at all.
    return absl::StrReplaceAll(IsPrintable(text) ? text : Quote(text), {{"&", "&amp;"},
                                                                        {"<", "&lt;"},
                                                                        {">", "&gt;"},
                                                                        {"\xef\xbf\xbe", "?"},
                                                                        {"\xef\xbf\xbf", "?"}});
  }

  static std::string Title(const std::string& hint) {
    return hint.empty() ? "" : Cat("<title>", Escape(hint), "</title>");
  }

  std::string body_;
};

}  // namespace rowfleet
