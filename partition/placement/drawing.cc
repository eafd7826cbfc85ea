#include <algorithm>
#include <cmath>

#include "partition/placement/svg.h"
#include "rowfleet/placement.h"

namespace rowfleet {
namespace {

using Point = Svg::Point;

constexpr double kMargin = 24;
constexpr double kLeastWidth = 640;
constexpr Point kDeviceSize{44, 22};
constexpr Point kPitch{76, 28};

std::string FillOf(size_t region) {
  // Hues advance by the golden angle, so that neighbours differ however many regions there are.
  const double hue = 3.6 + 2.39996 * static_cast<double>(region);
  const auto level = [&](int channel) {
    return static_cast<int>((region % 2 == 0 ? 205 : 190) + 45 * std::cos(hue - 2.0944 * channel));
  };
  return absl::StrFormat("fill='#%02x%02x%02x'", level(0), level(1), level(2));
}

std::string DescribeLink(const Network& network, int from, int to) {
  const NetworkLink& link = network.link(from, to);
  return Cat(from, " to ", to, ": ", link.delay_ms, " ms, ", link.bandwidth_gbps, " Gbit/s");
}

// Builds the SVG image. Each Add method draws below what the previous one drew.
class Drawing {
 public:
  Drawing(const Network& network, const Placement& placement)
      : network_(network),
        placement_(placement),
        width_(std::max(kLeastWidth, 2 * kMargin + kPitch.x * placement.stages.size())) {}

  void AddHeading() {
    svg_.Text({kMargin, y_ += 32},
              absl::StrFormat("%s%s%.4g s a step", network_.name, network_.name.empty() ? "" : ": ",
                              placement_.cost()),
              "font-size='18' font-weight='bold'");
    svg_.Text(
        {kMargin, y_ += 22},
        absl::StrFormat("%.4g s within the stages (columns), and %.4g s along the pipelines (rows)",
                        placement_.data_parallel, placement_.pipeline));
    if (const std::optional<Bottleneck>& worst = placement_.bottleneck) {
      svg_.Text({kMargin, y_ += 18},
                "Bottleneck, " + DescribeLink(network_, worst->from, worst->to), "fill='#c0272d'");
    }
  }

  void AddLayout() {
    const Stages& stages = placement_.stages;
    const double top = y_ + 40;
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      const double x = kMargin + kPitch.x * stage;
      svg_.Text({x, top - 8}, Cat("stage ", stage), "fill='#555'");
      for (size_t lane = 0; lane < stages[stage].size(); ++lane) {
        const Point at{x, top + kPitch.y * lane};
        if (stage > 0) AddHop(at, stages[stage - 1][lane], stages[stage][lane]);
        AddDevice(at, stages[stage][lane]);
        y_ = at.y + kPitch.y;
      }
    }
  }

  void AddLegend() {
    double x = width_;
    for (size_t region = 0; region < regions_.size(); ++region) {
      const double length = 32 + 7.0 * regions_[region].size();
      if (x + length > width_ - kMargin) std::tie(x, y_) = std::pair(kMargin, y_ + 20);
      svg_.Box({x, y_ - 11}, {12, 12}, FillOf(region));
      svg_.Text({x + 16, y_}, regions_[region]);
      x += length;
    }
  }

  void AddProgress(const SearchResult* search, const RandomBaseline* baseline) {
    constexpr Point kPlot{520, 200};
    std::vector<std::tuple<const SearchResult*, std::string, std::string>> curves;
    if (baseline != nullptr) curves.emplace_back(baseline, "random", "'#777'");
    if (search != nullptr) curves.emplace_back(search, "search", "'#1f66c1'");
    std::erase_if(curves, [](const auto& curve) { return std::get<0>(curve)->progress.empty(); });
    if (curves.empty()) return;
    double highest = 1e-12;
    double decades = 1;
    for (const auto& [result, name, colour] : curves) {
      highest = std::max(highest, result->progress[0].cost);
      decades = std::max(decades, std::ceil(std::log10(result->tried)));
    }
    svg_.Text({kMargin, y_ += 40}, "The least cost so far, in seconds, by the layouts tried");
    const Point origin{kMargin + 44, y_ + 28 + kPlot.y};
    const auto plot = [&](double tried, double cost) {
      return Point{origin.x + kPlot.x * std::log10(tried) / decades,
                   origin.y - kPlot.y * cost / highest};
    };
    for (int tick = 0; tick <= 4; ++tick) {
      const Point at = plot(1, highest * tick / 4);
      svg_.Line({at, {at.x + kPlot.x, at.y}}, "stroke='#ddd'");
      svg_.Text({at.x - 6, at.y + 4}, absl::StrFormat("%.3g", highest * tick / 4),
                "text-anchor='end'");
    }
    for (int decade = 0; decade <= decades; ++decade) {
      const double tried = std::pow(10, decade);
      svg_.Text({plot(tried, 0).x, origin.y + 16}, decade < 4 ? Cat(tried) : Cat("1e", decade),
                "text-anchor='middle'");
    }
    for (const auto& [result, name, colour] : curves) {
      std::vector<Point> points;
      for (const auto [tried, cost] : result->progress) {
        if (!points.empty()) points.push_back({plot(tried, 0).x, points.back().y});
        points.push_back(plot(tried, cost));
      }
      points.push_back(plot(result->tried, result->best.cost()));
      svg_.Line(points, "stroke-width='2' stroke=" + colour);
      svg_.Text({points.back().x, points.back().y - 6},
                absl::StrFormat("%s %.4g", name, result->best.cost()),
                "text-anchor='end' fill=" + colour);
    }
    y_ = origin.y + 16;
  }

  std::string Finish() const { return svg_.Finish({width_, y_ + kMargin}); }

 private:
  void AddDevice(Point at, int device) {
    std::string hint =
        network_.device_names.empty() ? Cat("device ", device) : network_.device_names[device];
    std::string style = "fill='#e4e4e4'";
    if (!network_.regions.empty()) {
      const std::string& region = network_.regions[device];
      if (std::ranges::count(regions_, region) == 0) regions_.push_back(region);
      style = FillOf(std::ranges::find(regions_, region) - regions_.begin());
      hint += ", " + region;
    }
    const std::optional<Bottleneck>& worst = placement_.bottleneck;
    if (worst && (worst->from == device || worst->to == device)) {
      style += " stroke='#c0272d' stroke-width='2'";
    }
    svg_.Box(at, kDeviceSize, style + " rx='4'", hint);
    svg_.Text({at.x + kDeviceSize.x / 2, at.y + 15}, Cat(device),
              "text-anchor='middle' pointer-events='none'");
  }

  // Draws the link into the device at `at`. Its thickness shows its bandwidth, on a log scale.
  void AddHop(Point at, int from, int to) {
    const double thickness =
        std::clamp(2 + 1.5 * std::log10(network_.link(from, to).bandwidth_gbps), 0.5, 6.0);
    const double y = at.y + kDeviceSize.y / 2;
    svg_.Line({{at.x - kPitch.x + kDeviceSize.x, y}, {at.x, y}},
              absl::StrFormat("stroke='#888' stroke-width='%.1f'", thickness),
              DescribeLink(network_, from, to));
  }

  const Network& network_;
  const Placement& placement_;
  const double width_;
  Svg svg_;
  double y_ = 0;
  std::vector<std::string> regions_;  // The regions drawn so far.
};

}  // namespace

std::string DrawPlacement(const Network& network, const Placement& placement,
                          const SearchResult* search, const RandomBaseline* baseline) {
  Drawing drawing(network, placement);
  drawing.AddHeading();
  drawing.AddLayout();
  drawing.AddLegend();
  drawing.AddProgress(search, baseline);
  return drawing.Finish();
}

}  // namespace rowfleet
