package tilepass;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A value of a manifest. Android and desktop JVMs have no JSON library in common. */
final class Json {
  private static final Json ABSENT = new Json(null);
  private final Object value;

  private Json(Object value) {
    this.value = value;
  }

  static Json parse(String text) {
    Parser parser = new Parser(text);
    Json whole = parser.value(0);
    if (parser.peek() != 0) throw damaged("it goes on past its end");
    return whole;
  }

  /** Whether it is neither null nor absent. */
  boolean exists() {
    return value != null;
  }

  Json get(String key) {
    return fields().getOrDefault(key, ABSENT);
  }

  @SuppressWarnings("unchecked")
  Map<String, Json> fields() {
    return exists() ? as(Map.class) : Collections.emptyMap();
  }

  @SuppressWarnings("unchecked")
  List<Json> items() {
    return exists() ? as(List.class) : Collections.emptyList();
  }

  String text() {
    return as(String.class);
  }

  long number() {
    return as(Double.class).longValue();
  }

  double real() {
    return as(Double.class);
  }

  long numberOr(long otherwise) {
    return exists() ? number() : otherwise;
  }

  boolean isTrue() {
    return Boolean.TRUE.equals(value);
  }

  private <T> T as(Class<T> kind) {
    if (!kind.isInstance(value)) throw damaged("a " + kind.getSimpleName() + " is missing");
    return kind.cast(value);
  }

  static IllegalArgumentException damaged(String fault) {
    return new IllegalArgumentException(
        "The manifest is damaged: " + fault + ". Copy or build the model again.");
  }

  private static final class Parser {
    private static final int DEEPEST = 64;
    private static final Pattern WORD = Pattern.compile("true|false|null|-?\\d[-+.eE\\d]*");
    private final String text;
    private final Matcher word;
    private int at;

    Parser(String text) {
      this.text = text;
      this.word = WORD.matcher(text);
      this.at = text.startsWith("\ufeff") ? 1 : 0;
    }

    Json value(int depth) {
      if (depth > DEEPEST) throw damaged("it nests too deeply");
      if (take('{')) {
        Map<String, Json> fields = new LinkedHashMap<>();
        for (boolean more = !take('}'); more; more = goesOn('}')) {
          String key = string();
          expect(':');
          fields.put(key, value(depth + 1));
        }
        return new Json(fields);
      }
      if (take('[')) {
        List<Json> items = new ArrayList<>();
        for (boolean more = !take(']'); more; more = goesOn(']')) items.add(value(depth + 1));
        return new Json(items);
      }
      if (peek() == '"') return new Json(string());
      if (!word.region(at, text.length()).lookingAt()) throw notJson();
      at = word.end();
      switch (word.group()) {
        case "null":
          return ABSENT;
        case "true":
        case "false":
          return new Json(Boolean.valueOf(word.group()));
        default:
          return new Json(Double.valueOf(word.group()));
      }
    }

    private String string() {
      expect('"');
      StringBuilder read = new StringBuilder();
      for (char next = next(); next != '"'; next = next()) {
        read.append(next == '\\' ? escaped(next()) : next);
      }
      return read.toString();
    }

    private char escaped(char letter) {
      if (letter == 'u') return (char) Integer.parseInt("" + next() + next() + next() + next(), 16);
      int place = "bfnrt".indexOf(letter);
      return place < 0 ? letter : "\b\f\n\r\t".charAt(place);
    }

    private boolean goesOn(char closing) {
      if (take(',')) return true;
      expect(closing);
      return false;
    }

    private char next() {
      if (at >= text.length()) throw notJson();
      return text.charAt(at++);
    }

    /** The next character that is no space, or 0 at the end. */
    char peek() {
      while (at < text.length() && Character.isWhitespace(text.charAt(at))) at++;
      return at < text.length() ? text.charAt(at) : 0;
    }

    private boolean take(char wanted) {
      boolean isThere = peek() == wanted;
      if (isThere) at++;
      return isThere;
    }

    private void expect(char wanted) {
      if (!take(wanted)) throw notJson();
    }

    private IllegalArgumentException notJson() {
      return damaged("it is not valid JSON at character " + at);
    }
  }
}
