package localspark;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import org.antlr.v4.runtime.CharStreams;
import org.antlr.v4.runtime.Token;
import org.apache.spark.sql.catalyst.parser.SqlBaseLexer;
import org.apache.spark.sql.catalyst.parser.UpperCaseCharStream;

/** Rewrites what Fabric's parser accepts and Delta's does not: VORDER, and four-part names in Delta's commands. */
final class FabricSyntax {
  /** {@code workspace.lakehouse.schema.table} with its dots. */
  private static final int FULL_NAME_TOKENS = 7;

  private FabricSyntax() {}

  static String withoutVorder(String sql) {
    List<Token> tokens = tokens(sql);
    while (!tokens.isEmpty() && tokens.get(tokens.size() - 1).getText().equals(";")) {
      tokens.remove(tokens.size() - 1);
    }
    // OPTIMIZE, a table and VORDER are three tokens at least.
    if (tokens.size() < 3 || !tokens.get(0).getText().equalsIgnoreCase("OPTIMIZE")) {
      return sql;
    }
    Token last = tokens.get(tokens.size() - 1);
    return last.getText().equalsIgnoreCase("VORDER") ? replace(sql, last, last, "") : sql;
  }

  static String withFoldedNames(String sql, Names names) {
    List<Token> tokens = tokens(sql);
    String result = sql;
    for (int end = tokens.size(); end >= FULL_NAME_TOKENS; end--) {
      List<Token> name = tokens.subList(end - FULL_NAME_TOKENS, end);
      List<String> parts = parts(name);
      if (parts != null) {
        result = replace(result, name.get(0), name.get(FULL_NAME_TOKENS - 1), quote(names.table(parts)));
        end -= FULL_NAME_TOKENS - 1;
      }
    }
    return result;
  }

  /** The words of a dotted name, or null if the tokens are something else. */
  private static List<String> parts(List<Token> name) {
    List<String> parts = new ArrayList<>();
    for (int i = 0; i < name.size(); i++) {
      String text = name.get(i).getText();
      if (text.equals(".") != (i % 2 == 1)) {
        return null;
      }
      if (i % 2 == 0) {
        parts.add(text.startsWith("`") ? text.substring(1, text.length() - 1).replace("``", "`") : text);
      }
    }
    return parts;
  }

  static String quote(List<String> parts) {
    return parts.stream().map(part -> "`" + part.replace("`", "``") + "`").collect(Collectors.joining("."));
  }

  /** The tokens that count: Spark's own lexer knows what is a comment or a string. */
  private static List<Token> tokens(String sql) {
    SqlBaseLexer lexer = new SqlBaseLexer(new UpperCaseCharStream(CharStreams.fromString(sql)));
    lexer.removeErrorListeners();
    List<Token> tokens = new ArrayList<>(lexer.getAllTokens());
    tokens.removeIf(token -> token.getChannel() != Token.DEFAULT_CHANNEL);
    return tokens;
  }

  private static String replace(String sql, Token first, Token last, String replacement) {
    // The lexer counts code points.
    int start = sql.offsetByCodePoints(0, first.getStartIndex());
    int end = sql.offsetByCodePoints(0, last.getStopIndex() + 1);
    return sql.substring(0, start) + replacement + sql.substring(end);
  }
}
