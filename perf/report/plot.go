package report

import (
	"bytes"
	"image/color"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

const (
	width       = 8 * vg.Inch
	legendWidth = 2.1 * vg.Inch
	margin      = 0.12 * vg.Inch
)

// palette is Okabe and Ito's, which the colour-blind can tell apart.
var palette = []color.RGBA{{0, 114, 178, 255}, {213, 94, 0, 255}, {230, 159, 0, 255}, {204, 121, 167, 255}, {0, 158, 115, 255}, {110, 110, 110, 255}, {86, 180, 233, 255}}

// series is one server's line.
type series struct {
	Name string
	// Style picks the colour and mark, so that a server has the same in every chart.
	Style  int
	Points plotter.XYs
}

// lineChart is a chart with a line for each server.
type lineChart struct {
	Title, X, Y string
	Ticks       []plot.Tick
	// LogY needs every value to be above zero. Otherwise the axis starts at zero.
	LogY   bool
	Series []series
}

// chartBar is one server's bar.
type chartBar struct {
	Name, Label string
	Style       int
	Value       float64
}

// barChart is a chart with a horizontal bar for each server.
type barChart struct {
	Title, X string
	Bars     []chartBar
}

func newPlot(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	p.Title.Padding = vg.Points(8)
	p.Title.TextStyle.Font = sans(13)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = sans(11), sans(10)
	}
	return p
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// PNG draws the chart.
func (c lineChart) PNG() ([]byte, error) {
	p := newPlot(c.Title, c.X, c.Y)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{225}
	p.Add(grid)
	legend := plot.NewLegend()
	legend.TextStyle.Font, legend.Top, legend.Left, legend.Padding, legend.YOffs = sans(10), true, true, vg.Points(5), -vg.Points(28)
	for _, s := range c.Series {
		line, marks, err := plotter.NewLinePoints(s.Points)
		if err != nil {
			return nil, err
		}
		line.Color, line.Width = palette[s.Style%len(palette)], vg.Points(1.8)
		marks.Color, marks.Shape, marks.Radius = line.Color, plotutil.Shape(s.Style), vg.Points(3)
		p.Add(line, marks)
		legend.Add(s.Name, line, marks)
	}
	p.X.Tick.Marker = plot.ConstantTicks(c.Ticks)
	if c.LogY {
		p.Y.Min, p.Y.Max = p.Y.Min/1.3, p.Y.Max*1.3
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
	} else {
		p.Y.Min, p.Y.Max = 0, p.Y.Max*1.05
		p.Y.Tick.Marker = plot.TickerFunc(roundTicks)
	}
	return render(4*vg.Inch, func(canvas draw.Canvas) {
		p.Draw(draw.Crop(canvas, 0, -legendWidth, 0, 0))
		legend.Draw(draw.Crop(canvas, width-legendWidth, 0, 0, 0))
	})
}

// PNG draws the chart, with the first bar at the top.
func (c barChart) PNG() ([]byte, error) {
	p := newPlot(c.Title, c.X, "")
	names := make([]string, len(c.Bars))
	var labels plotter.XYLabels
	for i, b := range c.Bars {
		bar, err := plotter.NewBarChart(plotter.Values{b.Value}, vg.Points(18))
		if err != nil {
			return nil, err
		}
		place := len(c.Bars) - 1 - i
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, float64(place), palette[b.Style%len(palette)], 0
		p.Add(bar)
		names[place] = b.Name
		labels.XYs, labels.Labels = append(labels.XYs, plotter.XY{X: b.Value, Y: float64(place)}), append(labels.Labels, b.Label)
	}
	texts, err := plotter.NewLabels(labels)
	if err != nil {
		return nil, err
	}
	texts.Offset.X = vg.Points(4)
	for i := range texts.TextStyle {
		texts.TextStyle[i].Font, texts.TextStyle[i].YAlign = sans(10), draw.YCenter
	}
	p.Add(texts)
	p.NominalY(names...)
	p.X.Max, p.X.Tick.Marker = p.X.Max*1.12, plot.TickerFunc(roundTicks)
	return render(1.1*vg.Inch+vg.Length(len(c.Bars))*vg.Points(26), p.Draw)
}

// logTicks are at 1, 2 and 5 times each power of ten.
func logTicks(low, high float64) (ticks []plot.Tick) {
	for power := math.Pow(10, math.Floor(math.Log10(low))); power <= high; power *= 10 {
		for _, factor := range []float64{1, 2, 5} {
			if value := factor * power; low <= value && value <= high {
				ticks = append(ticks, tick(value))
			}
		}
	}
	return ticks
}

// roundTicks are at most eight, from zero, a round step apart.
func roundTicks(_, high float64) (ticks []plot.Tick) {
	if high <= 0 {
		return nil
	}
	for value, step := 0.0, logTicks(high/7, 2*high)[0].Value; value <= high; value += step {
		ticks = append(ticks, tick(value))
	}
	return ticks
}

func tick(value float64) plot.Tick {
	return plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 32)}
}

func render(height vg.Length, paint func(draw.Canvas)) ([]byte, error) {
	canvas := vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(110))
	paint(draw.Crop(draw.New(canvas), margin, -margin, margin, -margin))
	var png bytes.Buffer
	_, err := vgimg.PngCanvas{Canvas: canvas}.WriteTo(&png)
	return png.Bytes(), err
}
